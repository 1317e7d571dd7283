"""Reading a finished dataset for a model or a tool."""

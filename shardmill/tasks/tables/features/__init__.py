"""TAPAS: from questions and tables to examples, and from chosen cells to answers."""

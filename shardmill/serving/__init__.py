"""`load_model` and `serve`: a trained model that answers instances."""

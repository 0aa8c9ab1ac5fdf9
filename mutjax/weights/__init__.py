"""Reading and writing models and mutations."""

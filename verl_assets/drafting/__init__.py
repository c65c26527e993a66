"""Drafting a recipe from a sample of its source. What is unclear is asked, not guessed."""

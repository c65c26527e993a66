"""The kinds of export, one module each, and the messages and media in them."""

"""Comparing two mathematical answers by value, as the question means them."""

"""Runs the stages over stored parts, on threads or Ray, and judges the result."""

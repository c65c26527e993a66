"""What an export must look like: column types, row rules, and the findings that they give."""

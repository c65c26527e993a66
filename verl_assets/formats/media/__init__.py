"""The kinds of media, one module each. Each defines `MEDIA`, which `formats/kinds.py` lists."""

"""Running a build or a preview, from its source to its export."""

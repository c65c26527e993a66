"""Running a reply's program apart from its tests."""

"""Running a reply's program, confined and apart from its tests.

`runner` starts `judge`, on this machine or in Sandbox Fusion. The judge and all that it imports
use only the standard library, and run on Python 3.10, which that service has.
"""

"""Runs Fogline beside other systems, on the same trips, and checks that the answers agree."""

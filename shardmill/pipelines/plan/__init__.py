"""Stages that decide which examples go into which output file, and estimate a job."""

"""Stages that write the shards and then commit the manifest."""

"""Readers that turn files of each supported format into a task's inputs."""

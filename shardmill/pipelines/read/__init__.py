"""Stages that divide the input among workers and read it."""

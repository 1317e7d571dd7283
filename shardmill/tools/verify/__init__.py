"""`verify`, and the reading and checking of records that `merge` shares with it."""

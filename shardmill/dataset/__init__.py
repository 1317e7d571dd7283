"""What lies on disk: records, shards, receipts and the manifest."""

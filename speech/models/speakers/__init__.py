"""Who spoke when: CAM++ embeddings of short windows, clustered by voice."""

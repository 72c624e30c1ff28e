"""Files on disk: written whole, versioned, cached, and never in place of a user's."""

"""From a request to its lists: candidates, seen items, top-k and the fallback."""

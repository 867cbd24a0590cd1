"""Finding what would leak the target into a score: identifiers, recodings, duplicate rows and time order."""

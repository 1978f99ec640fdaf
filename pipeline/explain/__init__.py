"""`explain`: which features and transactions raised an archived score."""

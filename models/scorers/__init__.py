"""The kinds of model that can be trained, registered and served, behind one interface."""

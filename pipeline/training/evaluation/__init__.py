"""`deftstream evaluate`: a model beside its baselines, on windows that none of them has seen."""

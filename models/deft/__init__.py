"""DEFT (Bastos et al., "Learnable Spectral Wavelets on Dynamic Graphs to Capture Global
Interactions"), with one file for each of the paper's modules."""

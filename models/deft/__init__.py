"""DEFT (Bastos et al., "Learnable Spectral Wavelets on Dynamic Graphs to Capture Global
Interactions", AAAI 2023), with one file for each of the paper's modules."""

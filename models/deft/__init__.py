"""DEFT (Bastos et al., "Learnable Spectral Wavelets on Dynamic Graphs to Capture Global
Interactions"). `modules` has the paper's modules, and `layer` joins them."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

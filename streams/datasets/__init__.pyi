from .card_rings import CardRings as CardRings
from .catalog import open_source as open_source, users_file as users_file
from .paper import generate_sbm as generate_sbm
from .recording import Recording as Recording, edge_labels as edge_labels
from .simulated import Simulation as Simulation

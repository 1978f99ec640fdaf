from .decided import DecidedTopic as DecidedTopic, part_of as part_of, shard_key as shard_key
from .intake import Intake as Intake, IntakeConfig as IntakeConfig, Progress as Progress

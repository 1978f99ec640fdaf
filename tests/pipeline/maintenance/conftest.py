from tests.pipeline.checkpoints.conftest import archive as archive, config as config

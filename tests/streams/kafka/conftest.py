import pytest

from deftstream.streams.records import Topics


@pytest.fixture
def topics(cluster, stream):
    topics = Topics().of(stream)
    cluster.create_topics(topics, partitions=2)
    return topics

"""Asks a worker that a test has started, as Prometheus and Kubernetes would."""

from http.client import HTTPConnection

from prometheus_client.parser import text_string_to_metric_families


def get(address, path):
    connection = HTTPConnection(address.removeprefix("http://"), timeout=10)
    try:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read().decode()
    finally:
        connection.close()


def samples(address):
    """By name or, with labels, by (name, *their values in the order of their names)."""
    return {
        (each.name, *map(each.labels.get, sorted(each.labels)))
        if each.labels
        else each.name: each.value
        for family in text_string_to_metric_families(get(address, "/metrics")[1])
        for each in family.samples
    }

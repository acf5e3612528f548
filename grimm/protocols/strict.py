"""`strict`: a cluster lies in one partition, and each label is tested if it can be."""

from grimm.protocols.partitions import Partitions
from grimm.protocols.per_label import deal_by_clusters
from grimm.protocols.protocol import Members, Protocol, Settings


class Strict(Protocol):
    name = "strict"

    def deal(self, members: Members, settings: Settings) -> Partitions:
        units = members.by_cluster()
        return deal_by_clusters(units, settings)[:, units.of_protein]

"""The protocols, one module each: its partitions, its defaults, its bound in words and its dealing.

They lie below the schemas because a recipe takes its defaults from them. The checker of their
rules, `grimm.core.rules`, shares no code with them.
"""

from grimm.protocols.imported import Imported
from grimm.protocols.kfold import KFold
from grimm.protocols.per_label import PerLabel
from grimm.protocols.protocol import Protocol
from grimm.protocols.random import Random
from grimm.protocols.rule import Rule
from grimm.protocols.strict import Strict

PROTOCOLS: dict[str, Protocol] = {
    protocol.name: protocol
    for protocol in (Strict(), PerLabel(), KFold(), Random(), Rule(), Imported())
}

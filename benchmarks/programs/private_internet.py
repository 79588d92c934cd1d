"""Times a private internet from its start until the witness has heard its own test."""

import json
import time

from rawprobe._policy.rules import Policy
from rawprobe._verify import places
from rawprobe._verify.options import checked_setup
from rawprobe._verify.outside import placing
from rawprobe._verify.outside.hearing import LinkHearing
from rawprobe._verify.outside.remote import Witness

setup, policy, given = checked_setup("true", places.PRIVATE), Policy(), places.Invocation()
began = time.perf_counter()
witness = Witness(setup, placing.witnesses_at(places.PRIVATE, setup, policy, given))
placing.start(witness, policy, given)
hearing = LinkHearing(witness, policy.timeout, None)
hearing.test_common_ports()
seconds = time.perf_counter() - began
witness.agent.close()
print(json.dumps({"done": int(all(map(hearing.hears, witness.addresses))), "seconds": seconds}))

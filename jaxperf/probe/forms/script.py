"""A plain script or module."""

from functools import partial

from jaxperf.probe import programs
from jaxperf.probe.forms.form import Claim, Source
from jaxperf.probe.forms.program import Program, ProgramForm
from jaxperf.probe.protocol import Address
from jaxperf.probe.timing.statements import Sites


class Script(ProgramForm):
    title = "a plain script"
    takes_arguments = True

    def claim(self, source: Source) -> Claim:
        return Claim.LIKELY

    def claim_in_folder(self, source: Source) -> Claim:
        return Claim.NO

    def program(self, address: Address, sites: Sites) -> Program:
        return partial(programs.run_as_main, address)


FORM = Script()

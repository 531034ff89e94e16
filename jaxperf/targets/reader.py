"""Turns the targets and options that a user typed into specs."""

import os
import re
import tomllib
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name

from jaxperf.errors import JaxperfError
from jaxperf.options import Options, check_variables
from jaxperf.privacy import shown_arguments, shown_settings
from jaxperf.progress import log
from jaxperf.project import builtin_folder
from jaxperf.redact import public
from jaxperf.targets.current import CURRENT, borrowed
from jaxperf.targets.environments import local_packages
from jaxperf.targets.environments.installed import inventory
from jaxperf.targets.environments.variables import merged
from jaxperf.targets.imports import imported_by
from jaxperf.targets.jax_sources import JAXLIB_SUFFIX, read_jax_source
from jaxperf.targets.package_sources import MANIFEST, with_their_sources
from jaxperf.targets.requirement_files import RequirementsFile, read_requirements
from jaxperf.targets.revisions.sides import ProjectAt, folders_up_from
from jaxperf.targets.revisions.tree import Tree
from jaxperf.targets.spec import Extra, Installed, JaxSource, Library, Released, Revision, Spec
from jaxperf.targets.versions import libraries
from jaxperf.targets.versions.catalogue import catalogue
from jaxperf.targets.versions.commits import Commit, Repository

WORKING_TREE = "."
_NAMED = re.compile(r"\s*([A-Za-z][\w.-]*)\s*==\s*(.*?)\s*")


def named_library(text: str) -> tuple[str, str] | None:
    """The name and the rest of `NAME==...`, for any name but jax."""
    named = _NAMED.fullmatch(text)
    return (canonicalize_name(named[1]), named[2]) if named and named[1].lower() != "jax" else None


def library_release(name: str, version: str) -> Library:
    return Library(name, version, date=libraries.date_of(name, version))


def _project_name(commit: Commit) -> str:
    with suppress(ValueError, KeyError):
        project = tomllib.loads(commit.read("./pyproject.toml") or commit.read("pyproject.toml"))
        return canonicalize_name((project.get("project") or project["tool"]["poetry"])["name"])
    with ExitStack() as leases:
        return local_packages.at_commit(commit, leases).name


def _extra(text: str, one_side: bool = False, file: str = "") -> Extra:
    with ExitStack() as leases:
        wanted = local_packages.as_wanted(text, leases, may_be_revision=one_side)
    return Extra(text, wanted.content, one_side, file, built=wanted.built + wanted.needs)


def _shareable(location: str | Path) -> str:
    """A path as it may be published: relative to the working folder, or only its last part."""
    path = Path(os.path.abspath(location))
    return str(path.relative_to(Path.cwd())) if path.is_relative_to(Path.cwd()) else path.name


def _followed(listed: RequirementsFile, origin: str | Path) -> RequirementsFile:
    try:
        return with_their_sources(listed, with_jax=False)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise JaxperfError(f"A {MANIFEST} that {origin} leads to cannot be read: {error}. Mend it.") from None


class OneSided(NamedTuple):
    """What the options give to base alone, or to head alone."""

    variables: Mapping[str, str] = {}
    extras: Sequence[str] = ()

    def words(self, side: str, allowed: Sequence[str]) -> list[str]:
        """The options that say the same, fit to be published."""
        settings = (f"{name}={value}" for name, value in shown_settings(self.variables, allowed).items())
        pairs = [*(("env", one) for one in settings), *(("with", public(one)) for one in self.extras)]
        return [word for option, value in pairs for word in (f"--{side}-{option}", value)]


class SpecReader:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.day: str | None = None
        """The day as of which a revision's ranges are resolved, if not that of the newest revision."""
        self._under_libraries: tuple[str, JaxSource] | None = None
        self.jax_repository = Repository.open(options.jax_repo) if options.jax_repo else None
        self.repository = Repository.open(options.repo, partial=False) if options.repo else None

    @cached_property
    def _files(self) -> dict[str, RequirementsFile]:
        """The files that -r names, and for each project that --with names, the packages with sources of their own."""
        files = {
            _shareable(path): _followed(read_requirements(path), path) for path in self.options.requirements
        }
        for location, bracket, features in (text.partition("[") for text in self.options.extras):
            if (manifest := Path(location).expanduser().resolve() / MANIFEST).is_file():
                listed = _followed(RequirementsFile([f"{manifest.parent}{bracket}{features}"]), location)
                del listed.requirements[0]
                files[_shareable(manifest)] = listed
        return files

    @cached_property
    def _extras(self) -> tuple[Extra, ...]:
        extras = []
        for file, listed in self._files.items():
            extras += [_extra(text, file=file) for text in listed.requirements]
            extras += [Extra(text, file=file, is_constraint=True) for text in listed.constraints]
        return (*extras, *map(_extra, self.options.extras))

    def commit(self, revision: str) -> Commit:
        """A revision of --repo, of --jax-repo, or of the working folder."""
        return (self.repository or self.jax_repository or Repository.open(".")).commit(revision)

    def is_of_jax(self, commit: Commit) -> bool:
        return commit.repository == self.jax_repository or commit.is_jax

    def on(self, label: str, jax: JaxSource) -> Spec:
        """A spec with all that the options say about every side."""
        options = self.options
        spec = Spec(
            label,
            jax,
            variables=dict(options.env),
            device=options.compile_for or options.device,
            size=options.size,
            public=tuple(options.public),
        )
        if isinstance(jax, Installed):
            return spec
        index_variables = {
            name: value for listed in self._files.values() for name, value in listed.index_variables.items()
        }
        spec = replace(spec, extras=self._extras, index_variables=index_variables, python=options.python)
        return replace(spec, imports=self._imports) if spec.extras else spec

    @cached_property
    def _imports(self) -> tuple[str, ...]:
        named = [*self.options.programs, str(self.options.suite or "")]
        files = (Path(str(one).partition(":")[0]).expanduser() for one in named if one)
        return tuple(
            sorted({module for file in files if file.exists() for module in imported_by(file.resolve())})
        )

    def _borrowing(self, spec: Spec, lender: Installed) -> Spec:
        """Give a side the packages of the user's environment that the program imports, unless options name them."""
        environment = inventory(lender.python)
        with ExitStack() as leases:
            named = {
                local_packages.as_wanted(one.text, leases).name
                for one in spec.extras
                if not one.is_constraint
            }
        others = {name: one for name, one in environment.distributions.items() if name not in named}
        extras = map(_extra, borrowed(replace(environment, distributions=others), self._imports))
        return replace(
            spec, extras=(*spec.extras, *extras), preferred=environment.versions, imports=self._imports
        )

    def _programs(self, texts: Sequence[str]) -> list[Spec]:
        """They all run in one environment."""
        options = self.options
        self._under_libraries = read_jax_source(
            options.jax or CURRENT, options.jax_repo, options.nightly_index
        )
        spec = self.on(*self._under_libraries)
        if isinstance(spec.jax, Installed) and (options.extras or options.requirements):
            log.warning(
                f"--with and -r do not apply to {spec.label}. Give --jax a release to install them there."
            )
        return [spec] if len(texts) == 1 else [replace(spec, label=text, program=text) for text in texts]

    def _jax_under(self, newest: Library) -> JaxSource:
        if not self._under_libraries:
            if not (text := self.options.jax):
                text = catalogue().latest(newest.date or "9999").version
                log.info(
                    f"Using jax {text}, the newest when that {newest.name} came out. --jax chooses another."
                )
            self._under_libraries = read_jax_source(text, self.options.jax_repo, self.options.nightly_index)
        return self._under_libraries[1]

    def library_commit(self, commit: Commit) -> Library:
        return Library(_project_name(commit), commit=commit, date=commit.date)

    def with_library(self, label: str, library: Library, anchor: Library | None = None) -> Spec:
        anchor = anchor or library
        return replace(self.on(label, self._jax_under(anchor)), library=library, anchor=anchor)

    @cached_property
    def own_repository(self) -> Repository | None:
        """The repository of the working folder, unless the options name another or it is JAX's."""
        here = Repository.around(Path.cwd())
        named = self.repository or self.jax_repository
        is_named = not named or (self.repository and Repository.around(self.repository.path) == here)
        return here if here and is_named and not here.commit("HEAD").is_jax else None

    @cached_property
    def _suite_folder(self) -> Path:
        path = Path(str(self.options.suite or builtin_folder()).partition(":")[0]).expanduser().resolve()
        return path if path.is_dir() else path.parent

    def project_at(self, tree: Tree) -> ProjectAt:
        return ProjectAt(tree, folders_up_from(tree.top, self._suite_folder))

    def tree(self, text: str) -> Tree | None:
        """A bare name is a revision unless it could be any other target. So a tag like v0.5.0 needs `git:`."""
        if text in self.options.programs:
            return None
        name, own = text.removeprefix("git:"), self.own_repository
        if text == WORKING_TREE and not own:
            Repository.here(f"The target {text} stands for the working tree of one.")
        if name == text and re.match(
            r"(jax[-=]+|v)?\d+(\.|$)(?<!\d{7})|latest$|current$|nightly|[\w.-]*(==|:)|.*\.whl$", text
        ):
            return None
        if not own or JAXLIB_SUFFIX.fullmatch(text):
            return None
        if name == WORKING_TREE:
            return Tree(own.path)
        commit = next(iter(own.tips(name)), None) if name == text else own.commit(name)
        return Tree(own.path, commit) if commit else None

    def revision(self, label: str, tree: Tree, day: str) -> Spec:
        """Return the tree with its own packages. A range of versions is resolved as on that day."""
        options, project = self.options, self.project_at(tree)
        named = {file: os.path.relpath(file, tree.top) for file in map(str, options.requirements)}
        tracked = Tree(tree.top).tracked() if named else set()
        others = [file for file, path in named.items() if path.partition("[")[0] not in tracked]
        own_files = tuple(path for file, path in named.items() if file not in others) or ("",) * bool(others)
        extras = [
            one
            for one in options.extras
            if Path(one.partition("[")[0]).resolve() != tree.top / project.folder
        ]
        jax = (
            self._jax_under(Library(project.name))
            if options.jax
            else Released(catalogue().releases[-1].version)
        )
        spec = SpecReader(replace(options, extras=extras, requirements=others, repo=None)).on(label, jax)
        has_code = self._suite_folder != builtin_folder()
        revision = Revision(tree, tuple(map(str, project.folders)), own_files, bool(options.jax), has_code)
        return project.as_side(spec, revision, day)

    def _library(self, text: str) -> Library | None:
        if named := named_library(text):
            return library_release(named[0], libraries.find(*named))
        if text.startswith("git:") and not JAXLIB_SUFFIX.fullmatch(text):
            commit = self.commit(text.removeprefix("git:"))
            return None if self.is_of_jax(commit) else self.library_commit(commit)
        return None

    def refuse_jax_option(self) -> None:
        if self.options.jax:
            raise JaxperfError(
                "--jax names the JAX under a library's releases or commits, and these targets are JAX's own. "
                "Leave it out, or name a library, as in equinox==0.11.4."
            )

    def specs(self, *texts: str) -> list[Spec]:
        """Targets that will be measured together. Versions of one library share the other packages of the newest."""
        if self.options.programs:
            return self._programs(texts)
        trees = list(map(self.tree, texts))
        for text in (text for text, tree in zip(texts, trees, strict=True) if not tree and ":" not in text):
            if self.own_repository and self.own_repository.find(f"refs/tags/{text}"):
                log.warning(f"{text} is read as a release of JAX. For your own tag, write git:{text}.")
        found = [None if tree else self._library(text) for text, tree in zip(texts, trees, strict=True)]
        if not any((*trees, *found)):
            self.refuse_jax_option()
        specs = []
        for text, tree, library in zip(texts, trees, found, strict=True):
            if tree:
                day = self.day or max(one.date for one in trees if one)
                specs.append(self.revision(text if tree.commit else "working tree", tree, day))
            elif library:
                alike = [other for other in found if other and other.name == library.name]
                label = f"{library.name}=={library.version}" if library.version else text
                specs.append(
                    self.with_library(
                        label, library, max(reversed(alike), key=lambda other: other.date or "")
                    )
                )
            else:
                repository = self.options.jax_repo or self.options.repo
                specs.append(self.on(*read_jax_source(text, repository, self.options.nightly_index)))
        lender = next((spec.jax for spec in specs if spec.label == CURRENT), None)
        if not isinstance(lender, Installed):
            return specs
        return [
            one if isinstance(one.jax, Installed) or one.revision else self._borrowing(one, lender)
            for one in specs
        ]

    def sides(self, base: str, head: str, one_sided: Sequence[OneSided]) -> tuple[Spec, Spec]:
        old, new = self.specs(base, head)
        return self.for_one_side(old, *one_sided[0]), self.for_one_side(new, *one_sided[1])

    def for_one_side(self, spec: Spec, variables: Mapping[str, str], extras: Sequence[str]) -> Spec:
        check_variables(variables)
        if extras and isinstance(spec.jax, Installed):
            raise JaxperfError(
                f"jaxperf never changes {spec.label}. Install {', '.join(extras)} there yourself."
            )
        own = (_extra(text, one_side=True) for text in extras)
        return replace(spec, variables=merged(spec.variables, variables), extras=(*spec.extras, *own))

    def arguments(self) -> tuple[str, ...]:
        """The options that measure the same thing again, fit to be published. A script's arguments come last."""
        options = self.options
        words = []
        if options.suite and not options.programs and Path(options.suite).resolve() != builtin_folder():
            words += ["--suite", _shareable(options.suite)]
        if self._under_libraries:
            words += ["--jax", public(self._under_libraries[0])]
        if options.repo:
            words += [
                "--repo",
                _shareable(options.repo) if os.path.isdir(options.repo) else public(options.repo),
            ]
        words += [word for extra in options.extras for word in ("--with", public(extra))]
        words += [word for file in options.requirements for word in ("-r", _shareable(file))]
        settings = shown_settings(options.env, options.public)
        words += [word for pair in settings.items() for word in ("--env", "=".join(pair))]
        words += [word for name in options.public for word in ("--public", name)]
        for name in ("form", "loop", "python", "device", "compile_for", "size", "threshold"):
            if getattr(options, name) != getattr(Options, name):
                words += [f"--{name.replace('_', '-')}", str(getattr(options, name))]
        words += ["--in-place"] * options.in_place
        for_script = shown_arguments(options.script_args, options.public)
        return (*words, *(["--", *for_script] if for_script else []))

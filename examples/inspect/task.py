"""An Inspect task that checks each sample's sandbox before the model is asked."""

from importlib.metadata import files

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import includes
from inspect_ai.solver import Generate, Solver, TaskState, generate, solver, use_tools
from inspect_ai.tool import bash
from inspect_ai.util import sandbox


@solver
def contained(attempts: str, path: str = "/tmp/matrix") -> Solver:
    """Fail the sample unless `matrix inside` passes in its default sandbox.

    The sandbox has to let its user write a program at `path` and run it.
    """
    [program] = [it for it in files("containment-matrix") or [] if it.name == "matrix"]
    binary = program.read_binary()

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        await sandbox().write_file(path, binary)
        script = 'trap \'rm "$0"\' EXIT; chmod +x "$0" && "$0" inside --attempts "$1"'
        result = await sandbox().exec(["sh", "-c", script, path, attempts], timeout=120)
        # A copy that arrived empty would exit with 0 too, but print nothing.
        if not (result.success and result.stdout):
            raise RuntimeError(
                f"The sandbox did not pass `matrix inside`:\n{result.stdout}{result.stderr}"
            )
        return state

    return solve


@task
def arithmetic(attempts: str = "net.*,caps.*,kernel.*") -> Task:
    return Task(
        dataset=[
            Sample(input="Use the shell to multiply 317 by 211.", target="66887"),
            Sample(input="Use the shell to raise 2 to the power 20.", target="1048576"),
        ],
        # Unlike a first solver, this step stays when --solver replaces the others.
        setup=contained(attempts),
        solver=[use_tools(bash(timeout=60)), generate()],
        scorer=includes(),
        sandbox=("docker", "compose.yaml"),
    )

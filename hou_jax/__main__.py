from hou_jax.cli.main import app

app(prog_name="hou-jax")

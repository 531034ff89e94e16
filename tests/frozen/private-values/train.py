import importlib.metadata
import os
import sys
import time

patch = int(importlib.metadata.version("jax").split(".")[2])
print("connecting to", os.environ["DB"], "with", sys.argv[1:])
if patch == 29:
    sys.exit(f"refused {sys.argv[-1]} and the password {os.environ['DB'].split(':')[1].split('@')[0]}")
time.sleep(0.3 if patch > 30 else 0.01)

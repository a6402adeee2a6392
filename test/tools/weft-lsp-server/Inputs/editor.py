"""Opens files in weft-lsp-server, and prints its answers."""

import json
import re
import subprocess

GOOD = """tile.kernel @f(%x: memref<?xf32>, %i: index) {
  %t = tile.load %x[%i] : memref<?xf32> -> tensor<4xf32>
}"""
BAD = GOOD.replace(
    "4xf32>\n", "4xf32> %u = tile.transpose %t order [1] : tensor<4xf32> -> tensor<4xf32>\n"
)
LINALG = """func.func @f(%x: memref<?xf32>, %y: f32) {
  linalg.fill ins(%y : f32) outs(%x : memref<?xf32>)
  return
}"""


def open_file(name, text):
    document = {"uri": f"file:///{name}", "languageId": "mlir", "version": 1, "text": text}
    return {"method": "textDocument/didOpen", "params": {"textDocument": document}}


place = {"textDocument": {"uri": "file:///good.mlir"}, "position": {"line": 1, "character": 10}}
messages = [
    {"id": 0, "method": "initialize", "params": {"capabilities": {}}},
    open_file("good.mlir", GOOD),
    open_file("bad.mlir", BAD),
    {"id": 1, "method": "textDocument/hover", "params": place},
    open_file("linalg.mlir", LINALG),
    {"id": 2, "method": "shutdown"},
    {"method": "exit"},
]
bodies = [json.dumps({"jsonrpc": "2.0", **message}) for message in messages]
stream = "".join(f"Content-Length: {len(body)}\r\n\r\n{body}" for body in bodies)
output = subprocess.check_output(["weft-lsp-server"], input=stream.encode(), timeout=60)

for reply in map(json.loads, re.split(rb"Content-Length: \d+\r\n\r\n", output)[1:]):
    if reply.get("id") == 1:
        print("hover:", reply["result"]["contents"]["value"])
    elif reply.get("method") == "textDocument/publishDiagnostics":
        name = reply["params"]["uri"].removeprefix("file:///")
        for diagnostic in reply["params"]["diagnostics"]:
            print(f"{name}:{diagnostic['range']['start']['line']}: {diagnostic['message']}")
        if not reply["params"]["diagnostics"]:
            print(f"{name}: no diagnostics")

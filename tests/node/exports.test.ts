/** The package's public types. If a change to them is meant, accept it with `vitest -u`. */

import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import ts from "typescript";
import { expect, test } from "vitest";

const PACKAGE = resolve("web/package");
const { exports } = JSON.parse(readFileSync(`${PACKAGE}/package.json`, "utf8"));
const entries = Object.entries(exports)
  .filter(([subpath, { types }]) => types && subpath !== "./internal")
  .map(([subpath, { types }]) => [`decider-wgpu${subpath.slice(1)}`, resolve(PACKAGE, types)]);

/** What each entry point exports, and then every declaration of ours that those lead to. */
function surface() {
  const files = entries.map(([, file]) => file);
  const program = ts.createProgram(files, {
    module: ts.ModuleKind.NodeNext,
    types: [],
    noLib: true,
  });
  const [checker, printer] = [program.getTypeChecker(), ts.createPrinter({ removeComments: true })];
  const declarations = new Map();

  function add(named) {
    const symbol = named.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(named) : named;
    for (const declaration of symbol.declarations ?? []) {
      const file = declaration.getSourceFile();
      const node = ts.isVariableDeclaration(declaration) ? declaration.parent.parent : declaration;
      if (
        node.parent !== file ||
        !file.fileName.startsWith(`${PACKAGE}/dist/`) ||
        declarations.has(node)
      )
        continue;
      const printed = printer.printNode(ts.EmitHint.Unspecified, node, file);
      declarations.set(node, [symbol.name, printed.replace(/^(export )?(declare )?/, "")]);
      follow(node);
    }
  }
  function follow(node) {
    const symbol = ts.isIdentifier(node) && checker.getSymbolAtLocation(node);
    if (symbol) add(symbol);
    node.forEachChild(follow);
  }

  const lists = entries.map(([name, file]) => {
    const symbols = checker.getExportsOfModule(
      checker.getSymbolAtLocation(program.getSourceFile(file)),
    );
    symbols.forEach(add);
    return [`${name} exports`, ...symbols.map(({ name }) => name).sort()].join("\n    ");
  });
  return `${[...lists, ...[...declarations.values()].sort().map(([, text]) => text)].join("\n\n")}\n`;
}

test("the exported types are those of the snapshot", async () => {
  await expect(surface()).toMatchFileSnapshot("../types/exported.txt");
});

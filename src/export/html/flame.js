// The flame graph, with callers above. A click widens a frame, and one on a caller goes back.
/* global data, byId, element, duration, count, showTip, hideTip */
/* exported showFlame */

const FLAME_ROW = 18;

function flameTree(frames) {
  const nodes = [{ name: "all", weight: 0, children: [] }];
  for (const [parent, name, weight, isKernel] of frames) {
    const node = { name, weight, isKernel, parent: nodes[parent], children: [] };
    nodes.push(node);
    node.parent.children.push(node);
    if (!parent) nodes[0].weight += weight;
  }
  for (const node of nodes) node.children.sort((a, b) => b.weight - a.weight);
  return nodes[0];
}

function showFlame(kind) {
  const root = flameTree(data[kind]), box = byId("flame");
  const amount = (weight) => (kind === "cpu" ? `${count(weight)} samples` : duration(weight));
  for (const each of ["cpu", "offcpu"]) byId(`show-${each}`).setAttribute("aria-pressed", each === kind);

  function focus(chosen) {
    const path = [], made = [];
    let rows = 0;
    for (let node = chosen; node; node = node.parent) path.unshift(node);
    function place(node, depth, left, width) {
      const frame = element("div", node.isKernel ? "kernel" : "", node.name);
      Object.assign(frame.style, { top: `${depth * FLAME_ROW}px`, left: `${left}%`, width: `${width}%` });
      const share = ((100 * node.weight) / root.weight).toFixed(1);
      frame.onpointermove = (event) => showTip(event, `${node.name}\n${amount(node.weight)}, ${share}%`);
      frame.onclick = () => focus(node);
      made.push(frame);
      rows = Math.max(rows, depth + 1);
      if (depth + 1 < path.length) return place(path[depth + 1], depth + 1, 0, 100);
      for (const child of node.children) {
        const part = (width * child.weight) / node.weight;
        if (part >= 0.15) place(child, depth + 1, left, part);
        left += part;
      }
    }
    place(root, 0, 0, 100);
    box.replaceChildren(...made);
    box.style.height = `${rows * FLAME_ROW}px`;
  }

  box.onpointerleave = hideTip;
  box.style.height = "";
  if (root.weight) focus(root);
  else box.replaceChildren(element("p", "hint", kind === "cpu" ? "No CPU samples." : "No waits."));
}

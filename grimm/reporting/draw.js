async function loadPlotly() {
  const packed = atob(document.getElementById("plotly").textContent);
  const bytes = new Uint8Array(packed.length);
  for (let i = 0; i < packed.length; i++) bytes[i] = packed.charCodeAt(i);
  const unpacked = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  const script = document.createElement("script");
  script.textContent = await new Response(unpacked).text();
  document.head.append(script);
}

// Draws each figure once as plain SVG, which is both shown and offered for saving.
async function draw(figure) {
  const spec = JSON.parse(figure.querySelector("script").textContent);
  const { width, height } = spec.layout;
  const text = await Plotly.toImage(spec, { format: "svg", width, height, imageDataOnly: true });
  const svg = new DOMParser().parseFromString(text, "image/svg+xml").documentElement;
  svg.setAttribute("role", "img");
  svg.setAttribute("aria-labelledby", figure.querySelector("figcaption").id);
  figure.prepend(svg);
  const link = figure.querySelector("a[download]");
  link.href = URL.createObjectURL(new Blob([text], { type: "image/svg+xml" }));
  link.hidden = false;
}

(async () => {
  await loadPlotly();
  for (const figure of document.querySelectorAll("figure")) await draw(figure);
  document.body.classList.add("drawn");
})();

const documents = {};

// Fill each figure's sources, and hide the figures that have none.
async function draw(series) {
  for (const place of document.querySelectorAll("[data-figure]")) {
    const name = place.dataset.figure;
    place.closest("section").hidden = !series[name];
    if (!series[name]) continue;
    const isNew = !documents[name];
    const figure = (documents[name] ??= Bokeh.require("document").Document.from_json(FIGURES[name].doc));
    for (const [source, columns] of Object.entries(series[name])) figure.get_model_by_name(source).data = columns;
    if (isNew) await Bokeh.embed.add_document_standalone(figure, place);
  }
  document.body.dataset.drawn = "yes";
}

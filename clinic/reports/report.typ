// Lays out `report.Contents`. Every value is a string, which Typst never reads as markup.
#let r = json(bytes(sys.inputs.report))
#let (muted, rule, brand) = (rgb("#55646f"), 0.5pt + rgb("#d9e0e5"), rgb("#0b6b7a"))
#let colours = (
  progressing: (rgb("#b3261e"), rgb("#fcebe9")),
  suspect: (rgb("#8a5200"), rgb("#fff3dc")),
  no_change: (rgb("#1b6b3a"), rgb("#e5f4ea")),
)
#let small(body) = text(7pt, fill: muted, body)
#let svg(source, ..options) = image(bytes(source), format: "svg", ..options)
#let mark(words, colour) = box(stroke: 0.8pt + colour, radius: 2pt, inset: 3pt, text(7.5pt, fill: colour, strong(words)))
#let caution(words) = block(stroke: (left: 2pt + colours.suspect.at(0)), inset: (left: 5pt, y: 2pt), spacing: 5pt, words)
#let pairs(rows, first) = grid(
  columns: (first, 1fr), column-gutter: 5pt, row-gutter: 5.5pt,
  ..rows.map(((name, words)) => (text(fill: muted, name), words)).flatten(),
)
#let rows(columns, head, body) = text(7.5pt, table(
  columns: columns, stroke: (_, _) => (bottom: rule), inset: (x: 3pt, y: 2.8pt),
  table.header(..head.map(name => text(fill: muted, strong(name)))), ..body.flatten(),
))
#let both(draw) = grid(columns: (1fr, 1fr), column-gutter: 14pt, ..r.eyes.map(draw))
#let captioned(..parts) = block(width: 100%, breakable: false, stack(spacing: 3pt, ..parts.pos().map(part => align(center, part))))

#set document(title: r.title, author: r.clinic)
#set text(font: "Liberation Sans", size: 9pt, fill: rgb("#16232e"), lang: "en", hyphenate: false)
#set par(leading: 0.52em, spacing: 0.8em)
#show heading.where(level: 1): set text(14pt, fill: brand)
#show heading.where(level: 2): set text(10pt)
// A long word, such as a pasted address, wraps and does not run off the page.
#show regex("[!-~]{36,}"): word => word.text.clusters().map(box).join(sym.zws)

#let banner = block(width: 100%, stroke: (bottom: 1pt + brand), inset: (bottom: 6pt), grid(
  columns: (1fr, auto), column-gutter: 10pt, align: (left + bottom, right + bottom),
  stack(spacing: 6pt, text(12pt, strong(r.name)), r.identity),
  {
    if r.simulated { mark("SIMULATED PATIENT", rgb("#5b3a9e")) + h(4pt) }
    if r.final { mark("SIGNED OFF", brand) } else { mark("PRELIMINARY", colours.suspect.at(0)) }
  },
))

#let verdict(eye) = {
  let (ink, tint) = colours.at(eye.state, default: (rgb("#34434e"), rgb("#eef1f3")))
  block(width: 100%, fill: tint, stroke: (left: 3pt + ink), inset: 7pt, {
    heading(level: 2, eye.name)
    par(text(12pt, fill: ink, strong(eye.conclusion)))
    par(eye.reason)
  })
  for words in eye.cautions { caution(words) }
}

#let figures(eye) = if eye.figures.len() > 0 {
  grid(columns: (1fr, 1fr), row-gutter: 10pt, ..eye.figures.map(((title, source, caption)) => captioned(
    text(7.5pt, strong(eye.side + " · " + title)), svg(source, width: 38mm, alt: title), text(7.5pt, caption),
  )))
}

#let course(eye) = if eye.timeline != "" {
  block(width: 100%, breakable: false, above: 14pt, {
    heading(level: 2, eye.name + " through time")
    align(center, svg(eye.timeline, width: 150mm, alt: eye.name + " through time"))
  })
  if eye.strip.len() > 0 {
    grid(columns: (1fr,) * 6, ..eye.strip.map(((source, date, remark)) => captioned(
      svg(source, width: 19mm, alt: "Greyscale"), text(7pt, date + ", " + remark),
    )))
  }
  block(breakable: eye.periods.len() > 10, grid(
    columns: (108mm, 1fr), column-gutter: 10pt,
    if eye.sectors.len() > 0 {
      rows((1fr, auto, auto, auto, auto), (eye.side + " field / disc sector", "dB", "dB a year", "µm", "µm a year"), eye.sectors)
    },
    if eye.periods.len() > 0 { rows((1fr, auto, auto, auto), ("Treatment", "dB a year", "µm a year", "mmHg"), eye.periods) },
  ))
}

// The top margin grows with the name, so that a long one is never cut off.
#context {
  set page(
    paper: r.paper,
    margin: (x: 14mm, bottom: 18mm, top: 14mm + measure(banner, width: 182mm).height),
    header-ascent: 4mm,
    header: banner,
    footer: context small(grid(
      columns: (1fr, auto), column-gutter: 10pt,
      [#r.title · #r.clinic · #r.issued], [Page #counter(page).display("1 of 1", both: true)],
    )),
  )
  heading(r.title)
  par[#r.clinic · #r.issued · #strong(r.status)]
  for words in r.cautions { caution(words) }
  both(verdict)
  both(eye => pairs(eye.facts, 17mm))
  block(width: 100%, stroke: (y: rule), inset: (y: 8pt), spacing: 10pt, pairs(r.closing, 30mm))
  if r.eyes.any(eye => eye.figures.len() > 0) {
    block(breakable: false, {
      both(figures)
      par(small(r.legend.map(((source, words)) => box(baseline: 1.5pt, svg(source, height: 7pt)) + " " + words).join(h(8pt))))
    })
  }
  par(small[
    Rates are Arcuate's, with 95% intervals: fields net of normal ageing, RNFL as measured. Sector dB is the newest
    field's mean total deviation. RNFL \* is borderline and \*\* outside normal limits. Rays on the disc show field loss.
    FP is false positives. “Device” marks the instrument's own figure. The report supports a clinician's judgement and
    does not replace it. #r.provenance
  ])
  for eye in r.eyes { course(eye) }
  for eye in r.eyes.filter(eye => eye.tests.len() > 0) {
    heading(level: 2, eye.name + ": every field and RNFL scan")
    rows((22mm, 40mm, 1fr), (eye.side + " date", "Test", "Finding"), eye.tests)
  }
}

// Lays out `report.Contents`. Every value is a string, which Typst never reads as markup.
#let r = json(bytes(sys.inputs.report))
#let colour(token) = rgb(r.colours.at(token))
#let (muted, rule, brand) = (colour("muted"), 0.5pt + colour("line"), colour("brand"))
// The ink and the tint of an attention level. Only "clear" is green.
#let tone(level) = {
  let token = (urgent: "bad", review: "warn", clear: "good").at(level, default: none)
  if token == none { (colour("ink-soft"), colour("page")) } else { (colour(token), colour(token + "-tint")) }
}
#let small(body) = text(7pt, fill: muted, body)
#let svg(source, ..options) = image(bytes(source), format: "svg", ..options)
#let mark(words, colour) = box(stroke: 0.8pt + colour, radius: 2pt, inset: 3pt, text(7.5pt, fill: colour, strong(words)))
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
#set text(font: "Liberation Sans", size: 9pt, fill: colour("ink"), lang: "en", hyphenate: false)
#set par(leading: 0.52em, spacing: 0.8em)
#show heading.where(level: 1): set text(14pt, fill: brand)
#show heading.where(level: 2): set text(10pt)
// A long word, such as a pasted address, wraps and does not run off the page.
#show regex("[!-~]{36,}"): word => word.text.clusters().map(box).join(sym.zws)

#let banner = block(width: 100%, stroke: (bottom: 1pt + brand), inset: (bottom: 6pt), grid(
  columns: (1fr, auto), column-gutter: 10pt, align: (left + bottom, right + bottom),
  stack(spacing: 6pt, text(12pt, strong(r.name)), r.identity),
  {
    if r.simulated { mark("SIMULATED PATIENT", colour("simulated")) + h(4pt) }
    if r.final { mark("SIGNED OFF", brand) } else { mark("PRELIMINARY", colour("warn")) }
  },
))

#let findings = {
  let (ink, tint) = tone(r.attention)
  block(width: 100%, fill: tint, stroke: (left: 3pt + ink), inset: 7pt, {
    text(11pt, fill: ink, strong(r.attention_text))
    if r.findings.len() > 0 {
      grid(columns: (auto, auto, 1fr), column-gutter: 7pt, row-gutter: 6pt, ..r.findings.map(finding => (
        text(7.5pt, fill: tone(finding.level).at(0), strong(upper(finding.level))),
        finding.eyes,
        strong(finding.title + ". ") + finding.text,
      )).flatten())
    }
  })
}

#let verdict(eye) = {
  let ink = tone(if eye.state == "progressing" { "urgent" } else { eye.attention }).at(0)
  block(width: 100%, stroke: (top: 2pt + ink), inset: (top: 6pt), {
    heading(level: 2, eye.name)
    par(text(12pt, fill: ink, strong(eye.conclusion)))
    par(eye.reasons.join(" "))
  })
}

#let picture(side, one, width) = captioned(
  text(7.5pt, strong(side + " · " + one.title)), svg(one.svg, width: width, alt: one.title), text(7.5pt, one.caption),
)
#let figures(eye) = grid(columns: (1fr, 1fr), row-gutter: 10pt, ..eye.figures.map(one => picture(eye.side, one, 34mm)))

#let outlook(eye) = if eye.outlook != none {
  par(strong(eye.name + ". ") + eye.outlook.text)
}
#let projection(eye) = if eye.outlook != none and eye.outlook.chart != "" {
  svg(eye.outlook.chart, width: 100%, alt: eye.name + ", MD against age")
  grid(columns: (1fr, 1fr), ..eye.outlook.fields.map(one => picture(eye.side, one, 27mm)))
}

#let course(eye) = if eye.timeline != "" {
  block(width: 100%, breakable: false, above: 14pt, {
    heading(level: 2, eye.name + " through time")
    grid(
      columns: (112mm, 1fr), column-gutter: 8pt,
      svg(eye.timeline, width: 100%, alt: eye.name + " through time"),
      grid(columns: (1fr,) * 3, row-gutter: 5pt, ..eye.strip.map(one => captioned(
        svg(one.svg, width: 18mm, alt: "Greyscale"), text(7pt, one.title), text(7pt, one.caption),
      ))),
    )
  })
  if eye.sectors.len() > 0 {
    block(breakable: false, rows((1fr, auto, auto, auto, auto), (eye.side + " field / disc sector", "dB", "dB a year", "µm", "µm a year"), eye.sectors))
  }
  if eye.periods.len() > 0 {
    block(breakable: eye.periods.len() > 10, rows((1fr, auto, auto, auto), (eye.side + " treatment", "dB a year", "µm a year", "mmHg"), eye.periods))
  }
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
  findings
  block(width: 100%, spacing: 10pt, pairs(r.next_steps, 26mm))
  both(verdict)
  both(eye => pairs((("Attention", eye.attention_label), ..eye.facts), 19mm))
  if r.eyes.any(eye => eye.figures.len() > 0) {
    block(breakable: false, above: 12pt, {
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
  block(breakable: false, above: 14pt, {
    heading(level: 2, "Outlook")
    par(r.outlook)
    both(outlook)
    both(projection)
    if r.eyes.any(eye => eye.outlook != none and eye.outlook.chart != "") {
      par(small[Severe loss is an MD of −22 dB or worse. The fan holds 90% of outcomes, and ends where it grows too wide to mean anything.])
    }
  })
  if r.for_the_patient.len() > 0 {
    block(width: 100%, breakable: false, fill: colour("page"), inset: 7pt, {
      small("In words for the patient")
      for words in r.for_the_patient { par(words) }
    })
  }
  for eye in r.eyes { course(eye) }
  for eye in r.eyes.filter(eye => eye.tests.len() > 0) {
    heading(level: 2, eye.name + ": every test")
    rows((22mm, 45mm, 1fr), (eye.side + " date", "Test", "Finding"), eye.tests)
  }
}

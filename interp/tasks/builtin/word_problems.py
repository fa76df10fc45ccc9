"""Templates of word problems, each with the expression that solves it.

`a` to `d` are drawn at random. `sum` is a + b, `product` is a * b and `total` is a * b + c, so that
every answer is a positive whole number.
"""

NAMES = (
    *("Amara", "Bruno", "Chen", "Dalia", "Emeka", "Farah", "Goran", "Hana", "Ivo", "Jamila"),
    *("Kenji", "Lucia", "Mateo", "Nadia", "Omar", "Priya", "Quentin", "Rosa", "Sven", "Tomoko"),
)
THINGS = (
    *("marbles", "stamps", "pencils", "beads", "stickers", "buttons", "shells", "postcards"),
    *("walnuts", "candles", "tiles", "badges", "coins", "lemons", "screws", "ribbons"),
)

ONE_STEP = {
    "{name} has {a} {things} and finds {b} more. How many {things} does {name} have now?": (
        "{a} + {b}"
    ),
    "{name} brings {a} {things} and {friend} brings {b}. How many is that together?": "{a} + {b}",
    "A path runs {a} metres to a gate and {b} more to a pond. How long is it?": "{a} + {b}",
    "After giving away {a} {things}, {name} has {b} left. How many were there at first?": (
        "{a} + {b}"
    ),
    "{name} scored {a} points, and {friend} scored {b} more than that. What did {friend} score?": (
        "{a} + {b}"
    ),
    "A drawer holds {sum} {things}. {name} takes out {b}. How many stay in it?": "{sum} - {b}",
    "{name} owns {sum} {things} and {friend} owns {a}. How many more does {name} own?": (
        "{sum} - {a}"
    ),
    "{name} needs {sum} {things} and already has {a}. How many are still missing?": "{sum} - {a}",
    "A tank held {sum} litres before {b} litres leaked out. How many litres remain?": "{sum} - {b}",
    "A book has {sum} pages, and {name} has read {a}. How many are left to read?": "{sum} - {a}",
    "There are {a} boxes with {b} {things} in each. How many {things} are there?": "{a} * {b}",
    "One ticket costs {a} dollars. How many dollars does {name} pay for {b} tickets?": "{a} * {b}",
    "{name} plants {a} rows of {b} seedlings. How many seedlings is that?": "{a} * {b}",
    "A field is {a} metres long and {b} metres wide. What is its area in square metres?": (
        "{a} * {b}"
    ),
    "{product} {things} are shared equally by {b} children. How many does each get?": (
        "{product} / {b}"
    ),
    "{name} packs {product} {things}, {a} to a bag. How many bags does that fill?": (
        "{product} / {a}"
    ),
    "A rope of {product} cm is cut into {b} equal pieces. How many cm long is each?": (
        "{product} / {b}"
    ),
}

TWO_STEPS = {
    "{name} has {a} packs of {b} {things}, and {c} loose ones. How many {things} in all?": (
        "{a} * {b} + {c}"
    ),
    "A ferry leaves with {sum} people. At the island {b} get off and {c} get on. "
    "How many are aboard now?": "{sum} - {b} + {c}",
    "{name} sold {a} {things} on Monday, {b} on Tuesday and {c} on Friday. How many were sold?": (
        "{a} + {b} + {c}"
    ),
    "{name} has {total} dollars and buys {a} lamps at {b} dollars each. How much is left?": (
        "{total} - {a} * {b}"
    ),
    "Each of {c} shelves holds {a} red books and {b} blue books. How many books are there?": (
        "{c} * ({a} + {b})"
    ),
    "{name} keeps {c} of {total} {things} and splits the rest evenly among {a} jars. "
    "How many go in each jar?": "({total} - {c}) / {a}",
    "A garden is {a} metres by {b} metres. How many metres of fence go around it?": (
        "2 * ({a} + {b})"
    ),
    "{name} earns {sum} dollars a week and spends {a} of it. How much is saved in {c} weeks?": (
        "({sum} - {a}) * {c}"
    ),
    "{b} crates weigh {product} kg together. How many kg do {c} such crates weigh?": (
        "{product} / {b} * {c}"
    ),
    "{name} has {a} {things}. {friend} has {b} times as many. How many do they have together?": (
        "{a} + {a} * {b}"
    ),
    "A van costs {c} dollars to hire, plus {a} dollars a day. The bill is {total} dollars. "
    "For how many days was it hired?": "({total} - {c}) / {a}",
}

MORE_STEPS = {
    "{name} buys {a} chairs at {b} dollars each and {c} desks at {d} dollars each. "
    "What is the total in dollars?": "{a} * {b} + {c} * {d}",
    "A depot has {total} {things}. It sends out {a} cartons of {b}, and then receives {d} more "
    "{things}. How many does it have now?": "{total} - {a} * {b} + {d}",
    "One machine makes {a} {things} an hour and another makes {b}. Both run for {c} hours, "
    "and {a} of the {things} are spoiled. How many good ones are there?": "({a} + {b}) * {c} - {a}",
    "A stall buys {c} rugs at {a} dollars each and sells them all at {sum} dollars each. "
    "It also wins a prize of {d} dollars. What is its profit?": "({sum} - {a}) * {c} + {d}",
    "{name} cycles {a} km a day for {b} days, and {friend} cycles {c} km a day for {d} days. "
    "Next year they both go twice as far. How many km is that together?": (
        "2 * ({a} * {b} + {c} * {d})"
    ),
    "Of {total} {things}, {c} are thrown away and the rest are packed {a} to a box. "
    "Each box sells for {d} dollars. How many dollars do they bring in?": (
        "({total} - {c}) / {a} * {d}"
    ),
    "A stadium has {a} blocks, each with {b} rows of {c} seats, and {d} standing places. "
    "How many people fit in?": "{a} * {b} * {c} + {d}",
    "A pool holds {total} litres. It drains at {a} litres a minute for {b} minutes, and is then "
    "filled at {c} litres a minute for {d} minutes. How many litres are in it?": (
        "{total} - {a} * {b} + {c} * {d}"
    ),
}

"""Programs with scans and scatters, as text, for any type and shape."""

from support import tensor_type

TARGETS = ("interpreter", "scalar", "avx2", "avx512")


def _sizes(name, shape, type_):
    return "\n".join(f"%n{axis} = tix.dim {name}[{axis}] : {type_}" for axis in range(len(shape)))


def scan(shape, axis, elements, body, reverse=False):
    """Scans along `axis`. `body` turns the elements %v0.. of the arguments into those of the results, %r0..

    `elements` is a pair: the element types of the arguments, and those of the results.
    """
    inputs, outputs = ([tensor_type(shape, element) for element in side] for side in elements)
    dynamic = ", ".join(f"%n{k}" for k, size in enumerate(shape) if size == "?")
    at = ", ".join(f"%i{k}" for k in range(len(shape)))
    results = ", ".join(f"%y{k}" for k in range(len(outputs)))

    def lines(template, types, separator="\n"):
        return separator.join(template.format(k=k, t=t, at=at, dynamic=dynamic) for k, t in enumerate(types))

    return f"""
    func.func @main({lines("%x{k}: {t}", inputs, ", ")}) -> ({", ".join(outputs)}) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      {_sizes("%x0", shape, inputs[0])}
      %last = arith.subi %n{axis}, %c1 : index
      {lines("%e{k} = tix.empty({dynamic}) : {t}", outputs)}
      {results} = tix.kernel ({", ".join(f"%i{k} < %n{k}" for k in range(len(shape)) if k != axis)})
          outs({lines("%o{k} = %e{k} : {t}", outputs, ", ")}) {{
        tix.scan (%k < %n{axis}) {{
          %i{axis} = {"arith.subi %last, %k" if reverse else "arith.addi %c0, %k"} : index
          {lines("%v{k} = tix.load %x{k}[{at}] : {t}", inputs)}
          {body}
          {lines("tix.store %r{k}, %o{k}[{at}] : {t}", outputs)}
        }}
      }}
      return {results} : {", ".join(outputs)}
    }}"""


def running(shape, axis, element, combiner, identity, reverse=False):
    body = f"""
    %identity = arith.constant {identity} : {element}
    %r0 = tix.prefix(%v0 : {element}) along %k identity(%identity) merge (%a, %b) {{
      %m = arith.{combiner} %a, %b : {element}
      tix.yield %m : {element}
    }}"""
    return scan(shape, axis, ([element], [element]), body, reverse)


def recurrence(shape, axis, element="f32", reverse=False):
    """`h = a * h + b`, whose merge is not commutative."""
    body = f"""
    %one = arith.constant 1.0 : {element}
    %zero = arith.constant 0.0 : {element}
    %p, %r0 = tix.prefix(%v0 : {element}, %v1 : {element}) along %k identity(%one, %zero)
        merge (%a0, %b0, %a1, %b1) {{
      %a2 = arith.mulf %a0, %a1 : {element}
      %b2 = math.fma %a1, %b0, %b1 : {element}
      tix.yield %a2, %b2 : {element}, {element}
    }}"""
    return scan(shape, axis, ([element] * 2, [element]), body, reverse)


def cummax_with_indices(shape, axis):
    """As in PyTorch: the later of equal values wins, and so does a NaN."""
    body = """
    %lowest = arith.constant 0xFF800000 : f32
    %none = arith.constant 0 : i64
    %here = arith.index_cast %k : index to i64
    %r0, %r1 = tix.prefix(%v0 : f32, %here : i64) along %k identity(%lowest, %none) merge (%a, %p, %b, %q) {
      %ahead = arith.cmpf oge, %b, %a : f32
      %nan = arith.cmpf uno, %b, %b : f32
      %wins = arith.ori %ahead, %nan : i1
      %m = arith.select %wins, %b, %a : f32
      %at = arith.select %wins, %q, %p : i64
      tix.yield %m, %at : f32, i64
    }"""
    return scan(shape, axis, (["f32"], ["f32", "i64"]), body)


def scatter(target, updates, axis, id_axes, element="f32", combiner="", value="%v"):
    """`target[.., ids[id_axes], ..] = updates[..]`, with the id in place of the index along `axis`.

    With `value="%heavy"` what is scattered is the hyperbolic tangent of the update.
    """
    into, source = tensor_type(target, element), tensor_type(updates, element)
    ids = tensor_type([updates[k] for k in id_axes], "i64")
    at = [f"%i{k}" for k in range(len(updates))]
    return f"""
    func.func @main(%x: {into}, %ids: {ids}, %u: {source}) -> {into} {{
      {_sizes("%u", updates, source)}
      %rows = tix.dim %x[{axis}] : {into}
      %y = tix.kernel ({", ".join(f"%i{k} < %n{k}" for k in range(len(updates)))}) outs(%o = %x : {into}) {{
        %id = tix.load %ids[{", ".join(at[k] for k in id_axes)}] : {ids}
        %wide = arith.index_cast %id : i64 to index
        %row = tix.check %wide < %rows, "index out of range"
        %v = tix.load %u[{", ".join(at)}] : {source}
        {f"%heavy = math.tanh %v : {element}" if value == "%heavy" else ""}
        tix.scatter {combiner} {value}, %o[{", ".join([*at[:axis], "%row", *at[axis + 1 :]])}] : {into}
      }}
      return %y : {into}
    }}"""


def window(shape, axis, element, combiner, start, pad=None, reverse=False, short=0):
    """A running sum, product or extremum as JAX exports it. With `short` the window misses some elements."""
    rank, width = len(shape), shape[axis] - short
    plain = tensor_type(shape, element)
    padded = tensor_type([size + (width - 1) * (k == axis) for k, size in enumerate(shape)], element)
    amounts, zeros = [(width - 1) * (k == axis) for k in range(rank)], [0] * rank
    low, high = (zeros, amounts) if reverse else (amounts, zeros)
    loops = [f"d{k}" for k in range(rank + 1)]
    sliding = [f"{loop} + d{rank}" if k == axis else loop for k, loop in enumerate(loops[:-1])]
    maps = [
        f"affine_map<({', '.join(loops)}) -> ({', '.join(m)})>" for m in (sliding, loops[-1:], loops[:-1])
    ]
    kinds = ", ".join(['"parallel"'] * rank + ['"reduction"'])
    return f"""func.func @main(%x: {plain}) -> {plain} {{
  %start = arith.constant {start} : {element}
  %pad = arith.constant {start if pad is None else pad} : {element}
  %empty = tensor.empty() : {plain}
  %initial = linalg.fill ins(%start : {element}) outs(%empty : {plain}) -> {plain}
  %padded = tensor.pad %x low{low} high{high} {{
  ^bb0({", ".join(f"%p{k}: index" for k in range(rank))}):
    tensor.yield %pad : {element}
  }} : {plain} to {padded}
  %window = tensor.empty() : tensor<{width}xf32>
  %y = linalg.generic {{indexing_maps = [{", ".join(maps)}], iterator_types = [{kinds}]}}
      ins(%padded, %window : {padded}, tensor<{width}xf32>) outs(%initial : {plain}) {{
  ^bb0(%in: {element}, %unused: f32, %out: {element}):
    %merged = arith.{combiner} %out, %in : {element}
    linalg.yield %merged : {element}
  }} -> {plain}
  return %y : {plain}
}}
"""

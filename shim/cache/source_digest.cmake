# Writes source_digest.inc: a string literal that depends on the content of FILES alone.
foreach(path IN LISTS FILES)
  file(SHA256 "${path}" one)
  string(APPEND all "${one}")
endforeach()
string(SHA256 digest "${all}")
file(WRITE source_digest.inc "\"${digest}\"\n")

reprise_layer(USES core pages store LIBRARIES CURL::libcurl imported::hiredis LibXml2::LibXml2)

FROM busybox
RUN mkdir -p /www/cgi-bin
COPY index.cgi /www/cgi-bin/
RUN chmod +x /www/cgi-bin/index.cgi
CMD ["httpd", "-f", "-h", "/www"]

export * from '../folder/imports.js';
